"""`replay`, `tail` and `kafka`: learn online, from a state folder if there is one."""

import logging
from functools import partial
from pathlib import Path

from online_lr.checkpoint.folder import Folder
from online_lr.recipe import check_learner
from online_lr.result import Result
from online_lr.session import Session
from online_lr.snapshots import resume
from online_lr.snapshots.snapshot import Snapshot

log = logging.getLogger(__name__)

_WAY_OUT = "Use those, or start a new model with --fresh or in another --state."


def learn(session: Session) -> Result:
    source, state = session.source, session.settings.state
    if source.kind != "replay" and not state:
        state = f"online-lr-state/{Path(source.names[0]).name}"
        log.info("Keeping checkpoints in %s.", state)
    _open(session, session.enter_context(Folder(state).locked()) if state else None)
    session.run()
    return session.result()


def _open(session: Session, folder: Folder | None) -> None:
    settings, saved = session.settings, Snapshot.blank(session.settings)
    if folder and settings.fresh:
        folder.pin()
    elif folder and (found := folder.newest()):
        settings, saved = resume.reconcile(settings, Snapshot.of(found[1]), _WAY_OUT)
        records = f"{saved.state.counts.records:,}"
        log.info("Resuming from checkpoint %d, after %s records.", found[0], records)
    check_learner(settings)
    session.settings = settings
    save = (lambda snapshot: folder.write(snapshot.checkpoint())) if folder else None
    is_new = session.open(saved, partial(resume.bank, settings, saved), save=save)
    # A replay into an empty folder can simply be started again.
    if is_new and folder and (session.feed.source.live or folder.numbers()):
        session.save()
