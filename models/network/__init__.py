"""The default network: its plain stages, their channel layouts, and their fused forms."""
