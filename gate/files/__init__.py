"""Reading and writing files: decoding, parsing with places, limits and atomic writes."""
