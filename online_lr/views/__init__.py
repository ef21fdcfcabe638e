"""What people look at: tables, the live view, metrics and the report. Users' text stays text."""
