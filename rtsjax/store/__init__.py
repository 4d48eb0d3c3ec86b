"""What rtsjax keeps on disk."""
