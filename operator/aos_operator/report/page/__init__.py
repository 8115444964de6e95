"""The HTML pages: their templates, their scripts and the code that renders them."""
