"""Jobs as Kubernetes pods. The pod runner starts them."""
