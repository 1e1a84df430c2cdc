"""One module for each service, and one function for each method. The gate has already checked the caller."""
