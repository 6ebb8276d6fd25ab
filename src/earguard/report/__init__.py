"""HTML and Markdown rendering, shared by `check --html`, `bench` and `serve`."""
