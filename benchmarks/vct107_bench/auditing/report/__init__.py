"""An audit's result, and its forms: sentences, tables, JSON and a web page."""
