"""What tasks that train by gradient share."""
