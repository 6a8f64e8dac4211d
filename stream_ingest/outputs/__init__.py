"""Where rows and rejects are delivered."""
