"""What every audit shares: results, the gate, errors and configs."""
