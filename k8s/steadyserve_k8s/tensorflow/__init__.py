"""What is particular to TensorFlow Serving: its chart, its configuration, and how models reach it."""
