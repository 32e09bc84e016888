"""From a bad value or an error back to its record: a row of an array, an index or a file."""
