"""From a camera or a file to the operator's hand: sources, trackers and the choice of hand."""
