"""The only code that talks to DSS. Each component's script calls one module here."""
