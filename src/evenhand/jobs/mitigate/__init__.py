"""`evenhand mitigate`: fix a harm, compare the fixes on held-out prompts, and audit the best."""
