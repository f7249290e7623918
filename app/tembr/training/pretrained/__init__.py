"""Networks that others trained: fetching them, importing them, and what Tembr knows of one."""
