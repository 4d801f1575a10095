import subprocess
import sys

SCRIPT = """
import gc, weakref
from dota_draft.process import own_this_process
own_this_process()
import numpy, sqlalchemy

class Circle:
    def __init__(self):
        self.itself = self

gc.collect()
imported = sqlalchemy.Column.__init__
garbage = weakref.ref(Circle())
gc.collect()
print(any(thing is imported for thing in gc.get_objects()), garbage())
"""


def test_a_command_collects_its_own_garbage_without_searching_what_it_imported():
    printed = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["False", "None"]
