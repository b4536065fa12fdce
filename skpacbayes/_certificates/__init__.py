"""From a measurement to a `Certificate`, and from that to words."""
