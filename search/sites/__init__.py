"""Where a sweep does its work: this machine, a joined cluster, or a job on one."""
