"""What each agent, tool and step gives its model, written out so that two revisions can be compared."""

from evalgap.changes.profiles.reading import Caller, Profile, Profiles, Trait, read_profiles

__all__ = ["Caller", "Profile", "Profiles", "Trait", "read_profiles"]
