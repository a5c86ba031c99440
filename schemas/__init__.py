"""Arrow schemas, small frozen records and the class list."""
