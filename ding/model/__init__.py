"""Networks, and the conversions between an env's values and theirs."""
