"""Parse speaker turns from each supported transcript format."""
