"""What a log shows about a policy: estimators, the checks that they must pass, and the advice."""
