"""GameRecords: written, checked, decoded into demonstrations and drawn."""
