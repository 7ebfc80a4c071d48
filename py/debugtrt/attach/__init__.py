"""The only place that joins the parts up, and that patches at import."""
