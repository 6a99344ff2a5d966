"""One definition for many keys or pairs. Each is a partition, with its own state and watermark."""
