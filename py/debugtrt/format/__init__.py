"""What a recording holds, as plain data. Needs no torch."""
