"""What it takes to audit for someone who is not trusted with the machine."""
