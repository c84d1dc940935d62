"""Reading, step 3: columns become a homodyne record, noise levels or sensor data."""
