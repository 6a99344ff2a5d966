"""river and Spark, each imported on demand."""
