"""From a Strawberry Fields Program to what a simulator runs, in two steps.

`instructions` reads the Program as plain data, and knows no simulator. Each simulator then has a subpackage
that maps instructions to its own table, as `gaussian` does.
"""
