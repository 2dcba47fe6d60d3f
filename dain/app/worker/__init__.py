"""The process that reads videos and runs the network. One makes previews, and another runs the queue's jobs."""
