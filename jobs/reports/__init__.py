"""The HTML pages: their charts, their templates and their publishing."""
