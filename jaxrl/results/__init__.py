"""What a sweep was, what came of it, and the tables, statistics and plots made from that."""
