def write_report(run, error=None):
    pass
