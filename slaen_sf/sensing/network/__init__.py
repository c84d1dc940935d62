"""The sensor network of Zhuang and Zhang (Phys. Rev. X 9, 041023, 2019), from its parameters to its shots.

`SensorNetwork` holds the user's parameters, which may change at any time. So each call takes them through the
same three stages, which `pipeline` strings together:

1. `frozen.freeze` gives a `FrozenNetwork`: the parameters as they are now, as immutable data.
2. `compiled.compile_network` gives a `CompiledNetwork`: the Circuit for those parameters, and all else that
   does not depend on the weights. Equal parameters share one.
3. `CompiledNetwork.tune` gives a `TunedNetwork`: that Circuit with its dials set for some weights, and the
   gain on its detectors.

`shots` then draws outcomes from a tuned network, and `exact` gives their distribution. A *dial* is a named
group of the Circuit's parameters, such as the angles of B(w). `sensor_circuit` lists them all.
"""
