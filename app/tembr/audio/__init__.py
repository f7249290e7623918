"""Files and bytes in, validated mono speech out."""
