"""The pure core: arrivals, the queue, the policies and the journal. No I/O and no clock."""
