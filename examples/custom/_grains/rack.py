def rack(grains):
    """A host called r12-web1 stands in rack r12."""
    prefix, dash, _ = grains["id"].partition("-")
    return {"rack": prefix if dash else "unknown"}
