"""All that the product does with Kafka besides reading: publishing, and working in a group."""
