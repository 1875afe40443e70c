"""HTML reports about one or more runs, and their figures as files."""
