"""What the HTTP sources share: the client, its retry policies, the page cache and the incremental sync."""
