"""From a sweep file to the runs that it stands for."""
