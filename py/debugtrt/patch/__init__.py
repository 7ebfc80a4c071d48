"""The edit table, and the back ends that apply it: live, to a wheel, to a checkout."""
