"""One module for each directory command, and the output modes."""
