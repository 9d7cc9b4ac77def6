"""How the work of one run is spread over several processes, with one method a file."""
