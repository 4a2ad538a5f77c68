"""Policy files, the shipped catalog, and `failclass check`."""
