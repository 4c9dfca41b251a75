"""From blocks and plots to HTML, Markdown and images."""
