"""`compare`: the online model beside its offline rivals. `command` is the way in."""
