"""Lines for the person who is waiting. Library noise goes elsewhere."""

import logging

progress = logging.getLogger("tabrail.progress")
