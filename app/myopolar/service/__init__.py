"""What a caller can do, with access control and an audit trail."""
